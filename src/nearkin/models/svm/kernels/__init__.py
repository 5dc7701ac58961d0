"""The kernel functions of an SVM, and their matrices."""
