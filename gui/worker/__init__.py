"""The engine thread and the jobs that it runs. Nothing here touches a widget."""
