"""What each kind of report says, as a Document."""
