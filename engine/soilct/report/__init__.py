"""The HTML report and the table across cores."""
