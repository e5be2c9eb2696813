"""Views of a session. Each is handed the session, and follows its signals."""
