//! The real programs, end to end. They are one binary because linking is slow.

mod demo;
mod harness;
mod hints;

// Using keys.
mod curves;
mod doors;
mod keys;
mod libraries;
mod pkcs11;
mod servers;
mod signing;
mod storage;
mod wireguard;

// Running a cluster.
mod authority;
mod engines;
mod epochs;
mod operations;
mod packages;
mod plan;
mod unattended;

// Measuring it.
mod bench;
mod soak;
