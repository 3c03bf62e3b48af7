//! The driver-free SQL connection and pool of lakecull.
