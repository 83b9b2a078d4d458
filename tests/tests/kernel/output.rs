//! What a tool streams, and the limit on what it returns.

use hames::protocol::{Content, run::MAX_RESULT_BYTES};

use crate::support::*;

#[tokio::test]
async fn every_line_of_progress_is_shown_or_counted_as_skipped() {
    let chatty =
        tool("a", |_, context| (0..300).for_each(|line| context.progress(line.to_string())));
    let agent = scripted(rounds("a", 1)).1.tool(chatty).build().unwrap();

    let (events, _) = watch(agent.run(&Session::new(), "Go")).await;

    let mut next = 0;
    for event in events.iter().take_while(|it| !matches!(it, RunEvent::ToolResult { .. })) {
        match event {
            RunEvent::ToolProgress { message, .. } => {
                assert_eq!(*message, next.to_string());
                next += 1;
            }
            RunEvent::ProgressSkipped { count, .. } => next += count,
            _ => {}
        }
    }
    assert_eq!(next, 300);
}

#[tokio::test]
async fn streamed_output_is_whole_and_in_order_also_from_a_blocking_tool() {
    #[hames::tool]
    fn blocking(context: &ToolContext) {
        let runtime = tokio::runtime::Handle::current();
        (0..300).for_each(|line| runtime.block_on(context.stream_output(format!("{line}\n"))));
    }
    let asynchronous = slow_tool("blocking", |_, context| async move {
        for line in 0..300 {
            context.stream_output(format!("{line}\n")).await;
        }
        "ok".into()
    });
    for tool in [asynchronous, blocking()] {
        let agent = scripted(rounds("blocking", 1)).1.tool(tool).build().unwrap();

        let (events, _) = watch(agent.run(&Session::new(), "Go")).await;

        let output = events.iter().filter_map(|event| match event {
            RunEvent::ToolOutputDelta { text, .. } => Some(text.as_str()),
            _ => None,
        });
        assert_eq!(
            output.collect::<String>(),
            (0..300).map(|it| format!("{it}\n")).collect::<String>()
        );
    }
}

#[tokio::test]
async fn a_result_past_the_limit_is_cut_with_a_marker_before_any_hook_sees_it() {
    let seen = Log::<ToolOutput>::new();
    let log = seen.clone();
    let hook = on_post_tool(move |it| {
        log.push(it.output.clone());
        Ok(AfterTool::default())
    });
    let huge = tool("a", |_, _| {
        ToolOutput::new("é".repeat(MAX_RESULT_BYTES)).with_media(image("image/png", 9))
    });

    go(scripted(rounds("a", 1)).1.tool(huge).hook(hook)).await.1.answer().unwrap();

    let output = seen.take().remove(0);
    let total = 2 * MAX_RESULT_BYTES + 12;
    let marker = format!("[cut: the result had {total} bytes; what was past the limit is lost]");
    assert_eq!(output.content[1..], [Content::text(marker)]);
    assert!((MAX_RESULT_BYTES - 1..=MAX_RESULT_BYTES).contains(&output.text_len()));
}

#[test]
fn a_result_of_exactly_the_limit_is_whole() {
    let output = ToolOutput::new("x".repeat(MAX_RESULT_BYTES));

    assert!(output.clone().storable() == output);
}
