"""The menus and the toolbar, and what their commands do."""
