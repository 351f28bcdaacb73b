"""ART image files: header, components, classes, fields, methods and relocation."""
