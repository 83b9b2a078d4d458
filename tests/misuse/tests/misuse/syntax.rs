use hames_tools::tool;

#[tool]
struct NotAFunction;

#[tool(readonly)]
fn unknown_option() {}

#[tool(read_only, read_only)]
fn repeated_option() {}

#[tool(read_only = true)]
fn flag_with_a_value() {}

#[tool(concurrency_safe)]
fn missing_value() {}

#[tool(timeout = 30)]
fn timeout_without_a_unit() {}

#[tool(name = weather)]
fn unquoted_name() {}

#[tool(permission = "maybe")]
fn unknown_permission() {}

#[tool]
fn generic<T>(value: T) {}

#[tool]
fn anonymous_generic(value: impl ToString) {}

#[tool]
fn pattern((x, y): (u8, u8)) {}

#[tool]
fn exclusive(text: &mut String) {}

#[tool]
fn inner_reference(text: Option<&str>) {}

#[tool]
unsafe fn contract() {}

struct Counter;

impl Counter {
    #[tool]
    fn add(&mut self) {}
}

fn main() {}
