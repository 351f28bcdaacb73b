"""One object graph over images, captured heaps and HPROF dumps."""
