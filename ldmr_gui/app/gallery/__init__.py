"""The gallery panel and the enrollment dialogs."""
