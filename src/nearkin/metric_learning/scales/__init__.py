"""A kernel whose distance has a learned scale along each column, and a weight for each category.

``kernel``      `ScaledKernel`: what is learned, and its values between rows
``loops``       the SIMD loops behind those values, and behind their gradients
``parameters``  the vector that is optimised, with its prior
``learn``       stochastic gradient descent on the leave-one-out error of blocks of nearby rows
"""
