"""Plots, pages and tables. Users' text stays text in all of them."""
