"""What looks across the duties: checks, status, metrics, the doctor, and housekeeping."""
