"""Tables as people save them: finding their layout, reading their cells, and choosing their columns."""
