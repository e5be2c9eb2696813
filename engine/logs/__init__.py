"""Other tools' logs as read-only runs: TensorBoard's event files and Lightning's CSV logs. No torch."""
