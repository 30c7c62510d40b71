"""Recognition in still images: the recognizer, clustering, label suggestions and label propagation."""
