"""One workload through the real SDKs: straight to the sandbox, then through sendgate."""
