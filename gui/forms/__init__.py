"""The settings form, built from the settings' declarations."""
