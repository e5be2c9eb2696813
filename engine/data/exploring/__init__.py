"""Looking at data before it trains: summaries of its columns, pages of its rows, and examples of each class."""
