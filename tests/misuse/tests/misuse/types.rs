use hames_tools::tool;

struct Opaque;

#[tool(name = "get weather")]
fn illegal_name() {}

#[tool]
fn opaque_result() -> Opaque {
    Opaque
}

#[tool(read_only)]
async fn correct(city: &str, days: Option<u8>) -> Result<String, std::fmt::Error> {
    Ok(format!("{city} {days:?}"))
}

fn main() {}
