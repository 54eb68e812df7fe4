"""Times torch_phi beside its peers. Run ``python -m benchmarks --help``."""
