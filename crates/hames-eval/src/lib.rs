//! Test, record and check agents and adapters.
