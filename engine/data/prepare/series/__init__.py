"""A table in time order as samples: its columns' roles, its split by time, and its windows."""
