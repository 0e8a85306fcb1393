"""Hermitian matrices, a band of bins at a time.

A matrix of M mics is M * M reals. For i > j, place i * M + j holds the real part of entry (i, j)
and place j * M + i its imaginary part. A vector is (M, 2): real and imaginary parts.
"""

from rtbss.kernels.jit import inline
from rtbss.kernels.simd import Lanes, full, log2, sqrt

SMALLEST_PIVOT = 1e-9  # stands in for a pivot that rounding has taken to zero


@inline
def outer(vector: Lanes, matrix: Lanes) -> None:
    """matrix = vector vector^H."""
    mics = len(vector)
    for i in range(mics):
        real, imag = vector[i, 0], vector[i, 1]
        matrix[i * mics + i] = real * real + imag * imag
        for j in range(i):
            matrix[i * mics + j] = real * vector[j, 0] + imag * vector[j, 1]
            matrix[j * mics + i] = imag * vector[j, 0] - real * vector[j, 1]


@inline
def trace_of_product(first: Lanes, second: Lanes, mics: int) -> Lanes:
    """tr(first second). With an outer product as one of them, this is a quadratic form."""
    every, diagonal = full(0.0), full(0.0)
    for place in range(mics * mics):
        every += first[place] * second[place]
    for i in range(mics):
        diagonal += first[i * mics + i] * second[i * mics + i]
    return 2 * every - diagonal


@inline
def row_times(matrix: Lanes, i: int, vector: Lanes) -> tuple[Lanes, Lanes]:
    """Entry i of matrix vector."""
    mics = len(vector)
    real, imag = matrix[i * mics + i] * vector[i, 0], matrix[i * mics + i] * vector[i, 1]
    for j in range(i):
        real += matrix[i * mics + j] * vector[j, 0] - matrix[j * mics + i] * vector[j, 1]
        imag += matrix[i * mics + j] * vector[j, 1] + matrix[j * mics + i] * vector[j, 0]
    for j in range(i + 1, mics):
        real += matrix[j * mics + i] * vector[j, 0] + matrix[i * mics + j] * vector[j, 1]
        imag += matrix[j * mics + i] * vector[j, 1] - matrix[i * mics + j] * vector[j, 0]
    return real, imag


@inline
def invert(matrix: Lanes, column: Lanes) -> Lanes:
    """Invert a positive definite matrix in place, and return log2 of its determinant.

    Sweeping every pivot leaves minus the inverse. `column` is a vector for scratch.
    """
    mics = len(column)
    log_determinant = full(0.0)
    for p in range(mics):
        pivot = max(matrix[p * mics + p], SMALLEST_PIVOT)
        log_determinant += log2(pivot)
        scale = 1 / pivot
        for i in range(p):
            column[i, 0], column[i, 1] = matrix[p * mics + i], 0 - matrix[i * mics + p]
        for i in range(p + 1, mics):
            column[i, 0], column[i, 1] = matrix[i * mics + p], matrix[p * mics + i]
        matrix[p * mics + p] = 0 - scale
        for i in range(mics):
            if i == p:
                continue
            real, imag = column[i, 0] * scale, column[i, 1] * scale
            low, high = min(i, p), max(i, p)
            matrix[high * mics + low], matrix[low * mics + high] = real, imag if i > p else 0 - imag
            matrix[i * mics + i] -= real * column[i, 0] + imag * column[i, 1]
            for j in range(i):
                if j != p:
                    matrix[i * mics + j] -= real * column[j, 0] + imag * column[j, 1]
                    matrix[j * mics + i] -= imag * column[j, 0] - real * column[j, 1]
    for place in range(mics * mics):
        matrix[place] = 0 - matrix[place]
    return log_determinant


@inline
def regress(matrix: Lanes, ridge: float, factor: Lanes, result: Lanes) -> None:
    """result = C (A + ridge I)^-1, where the matrix is [[A, C^H], [C, anything]].

    `result` is (rows of C, rows of A, 2). `factor` gets Cholesky's, with its diagonal inverted.
    """
    inner, size = result.shape[1], result.shape[0] + result.shape[1]
    for i in range(size):
        for j in range(min(i + 1, inner)):
            real, imag = matrix[i * size + j], matrix[j * size + i]
            for n in range(j):
                a, b = factor[i * size + n], factor[n * size + i]
                c, d = factor[j * size + n], factor[n * size + j]
                real, imag = real - a * c - b * d, imag - b * c + a * d
            if j < i:
                scale = factor[j * size + j]
                factor[i * size + j], factor[j * size + i] = real * scale, imag * scale
            else:
                factor[i * size + i] = 1 / sqrt(max(real + ridge, ridge))
    for i in range(inner, size):
        row = result[i - inner]
        for j in range(inner - 1, -1, -1):
            real, imag = factor[i * size + j], factor[j * size + i]
            for n in range(j + 1, inner):
                c, d = factor[n * size + j], factor[j * size + n]
                real, imag = (
                    real - row[n, 0] * c + row[n, 1] * d,
                    imag - row[n, 0] * d - row[n, 1] * c,
                )
            row[j, 0], row[j, 1] = real * factor[j * size + j], imag * factor[j * size + j]
