from msseg.cli import main

main()
