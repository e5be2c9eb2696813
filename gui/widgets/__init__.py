"""Small widgets, colours and file dialogs that know nothing of experiments."""
