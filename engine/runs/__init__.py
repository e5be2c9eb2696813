"""What users do with runs: start, resume, branch, try an edit and verify."""
