"""The kernel functions of an SVM, and their matrices.

``functions`` holds the kernels, which fill blocks of kernel values with the compiled ``loops``.
``matrix`` builds on them to give a kernel matrix's columns and products without holding it whole.
``objects`` wraps rows that only a user's kernel function can read.
"""
