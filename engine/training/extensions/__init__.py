"""What runs between steps: validation, schedules, epoch reports, and users' own extensions."""
