"""The SavedModel writer, the embedded server and the client."""
