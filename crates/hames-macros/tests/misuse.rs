//! What the compiler says when `#[tool]` is misused. The cases have no `serde` or `schemars` of their own.

#[test]
fn misuse_is_an_error_that_says_what_to_write() {
    trybuild::TestCases::new().compile_fail("tests/misuse/*.rs");
}
