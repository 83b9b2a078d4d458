use crate::hames;

fn first_row(name: &str) -> Vec<String> {
    let table = hames(&["models", name]).unwrap();
    table.lines().nth(1).unwrap().split_whitespace().map(String::from).collect()
}

#[test]
fn a_model_is_looked_up_as_an_agent_would_see_it() {
    let row = ["1,047,576", "32,768", "2", "8", "text,", "images", "openai/gpt-4.1"];
    assert_eq!(first_row("openai/gpt-4.1"), row);
}

#[test]
fn a_part_of_a_name_is_searched_for_at_every_vendor() {
    let table = hames(&["models", "Haiku-4.5"]).unwrap();
    assert!(table.contains("anthropic/claude-haiku-4-5\n") && table.contains("openrouter/"));
    assert!(
        hames(&["models", "openai/nonesuch"]).unwrap_err().contains("has no \"openai/nonesuch")
    );
}

#[test]
fn with_no_name_the_vendors_and_their_variables_are_listed() {
    assert!(hames(&["models"]).unwrap().contains("ANTHROPIC_API_KEY"));
}
