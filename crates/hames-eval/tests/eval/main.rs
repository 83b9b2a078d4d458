//! The scripted model, the faux server and the matrix, through the public API.

mod script;
