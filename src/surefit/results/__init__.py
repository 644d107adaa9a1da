"""What users get back: the `Fit`, its tables and pictures, and its exports."""
