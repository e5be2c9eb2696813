"""Checks for data whose scores or predictions would mislead. They only warn, and change no value."""
