"""The parts of the main window. Each is handed the session, and follows its signals."""
