//! The conformance suite that every lakecull backend must pass.
