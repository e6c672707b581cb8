"""Rewrite the files that are made by running msseg."""
