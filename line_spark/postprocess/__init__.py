"""From a trained model to published vectors."""
