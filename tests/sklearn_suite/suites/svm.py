"""scikit-learn's tests of its support vector machines."""

from importlib import import_module

import nearkin
from nearkin.models.svm.base import BaseSVM

MODULES = ["sklearn.svm.tests.test_svm", "sklearn.svm.tests.test_sparse"]
KEYWORDS = "not (linearsv or liblinear or NuSV)"
MIN_PERCENT = 86


def install(patch, watch):
    svm = import_module("sklearn.svm")
    for name in ("SVC", "SVR", "OneClassSVM"):
        patch.setattr(svm, name, getattr(nearkin, name))
    watch(BaseSVM, "_start_fit", "_read_queries")


DIFFERENCES = [
    (
        r"test_(precomputed|svc_clone_with_callable_kernel)$",
        "Arrays are not almost equal to 6 decimals",
        "They ask two fits with tol=1e-3 to agree to 1e-6. We centre the rows under the linear "
        "kernel, so its solver takes another path than with the same kernel as a matrix.",
    ),
    (
        r"test_sparse_realdata\[",
        r"Max absolute difference among violations: \S+e-1[5-9]",
        "They ask dense and sparse rows for the same bits. Ours differ in the last one.",
    ),
    (
        r"test_negative_(sample_)?weight",
        r"sample_weight is -0\.\d in row",
        "They drop a row of negative weight. We refuse it.",
    ),
    (
        r"test_negative_sample_weights_mask_all_samples\[weights-are-zero|test_svc_nonfinite_params"
        r"|test_libsvm_convergence_warnings|test_timeout",
        "Regex pattern did not match",
        "The same error or warning, in other words.",
    ),
    (
        r"test_(decision_function_shape|svc_invalid_break_ties_param)\[",
        "^ValueError: break_ties must be False",
        "They refuse break_ties with 'ovo' at predict. We do so at fit.",
    ),
    (
        r"test_svr_errors$",
        "^ValueError: The kernel function returned shape",
        "They refuse a kernel function of the wrong shape at predict. We do so at fit.",
    ),
    (
        r"test_custom_kernel_not_array_input\[",
        "^IndexError",
        "The case's function mirrors its result, so it needs the same rows twice. We pass blocks.",
    ),
    (
        r"test_bad_input\[",
        "DID NOT RAISE ValueError",
        "They refuse sparse queries after a fit on dense rows. We answer them.",
    ),
    (
        r"test_(tweak_params|svc_raises_error_internal_representation)$",
        r"ACTUAL: array\(\[1\]\)|no attribute '_n_support'",
        "The case overwrites their private _dual_coef_ or _n_support.",
    ),
    (
        r"test_probability_raises_futurewarning\[",
        "DID NOT WARN",
        "They are removing the argument probability. We keep it.",
    ),
    (
        r"test_immutable_coef_property",
        "DID NOT RAISE",
        "Their coef_ is read-only. Ours is a copy, which a caller may change.",
    ),
]
