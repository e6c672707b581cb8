"""How fast msseg is. `python -m scripts.benchmarks --help` lists the benchmarks."""
