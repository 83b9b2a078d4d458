//! Whatever was cut or cleared can be read again.

use hames::protocol::Content;

use crate::support::*;

/// The number that follows the last `word` in `text`.
fn number_after(word: &str, text: &str) -> Option<u64> {
    text.rsplit_once(word)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

#[tokio::test]
async fn a_result_is_cut_only_past_its_share_and_then_the_reader_is_offered() {
    let whole = |bytes| ToolOutput::new("x".repeat(bytes));
    let cases = [
        (0.25, whole(1_000), None),
        (0.25, whole(1_001), Some(1_000)),
        (0.5, whole(2_001), Some(2_000)),
        (0.25, whole(1_001).pin(), None),
    ];
    for (result_share, output, shown) in cases {
        let (model, agent) = limited(1_000, rounds("a", 1));
        let (text, policy) =
            (output.text(), MicroCompactPolicy { result_share, ..Default::default() });

        let (session, _) =
            go(agent.tool(tool("a", move |_, _| output.clone())).compaction(policy)).await;

        let last = model.last_request().unwrap();
        let sent = results(&last.messages).remove(0);
        assert!(session.export().await.unwrap().contains(&text));
        let Some(shown) = shown else {
            assert_eq!((sent, offered(&last)), (text, vec!["a"]));
            continue;
        };
        let (id, total) = (number_after("id ", &sent).unwrap(), text.len());
        let note = format!(
            "[cut: {shown} of {total} bytes shown; read_back id {id} offset {shown} has the rest]"
        );
        assert_eq!(
            (sent, offered(&last)),
            (format!("{}\n{note}", &text[..shown]), vec!["a", READ_BACK])
        );
    }
}

#[tokio::test]
async fn following_the_pages_gives_back_every_byte_even_in_a_mode_with_no_tools() {
    for (limit, page) in [(3_000, 3_000 - 128), (30_000, 16 * 1024)] {
        let original: String = (0..9_000).map(|n| format!("{n}é€")).collect();
        let (pages, body) = (Log::<String>::new(), original.clone());
        let log = pages.clone();
        let script = Script::from([calls(&["a"])]).then_always(move |request| {
            let last = results(&request.messages).pop().unwrap();
            let (text, footer) = last.rsplit_once('\n').unwrap();
            log.push(text);
            match number_after("offset ", footer) {
                Some(offset) => Turn::new()
                    .call(READ_BACK, json!({"id": number_after("id ", footer), "offset": offset})),
                None => "Done.".into(),
            }
        });
        let big = tool("a", move |_, context| {
            context.change_mode(ModeChange::Push("bare".into())).unwrap();
            body.clone()
        });
        let bare = ModeProfile::new("bare").tools(NOTHING).permission(Permission::Deny);

        go(limited(limit, script).1.tool(big).mode(bare)).await.1.answer().unwrap();

        let pages = pages.take();
        assert_eq!(pages.concat(), original);
        assert!((page - 2..=page).contains(&pages[1].len()), "{}", pages[1].len());
    }
}

#[tokio::test]
async fn a_cleared_body_is_read_back_with_its_media_and_a_bad_request_is_explained() {
    let shot = ToolOutput::new("A cat.").with_media(image("image/png", 9));
    let original = shot.content.clone();
    let script = Script::from([calls(&["shot"]), calls(&["absent"])]).then_fn(|request| {
        let id = number_after("id ", &results(&request.messages)[0]);
        let read = |turn: Turn, input| turn.call(READ_BACK, input);
        [
            json!({"id": id}),
            json!({"id": id, "offset": 6}),
            json!({"id": id, "offset": 7}),
            json!({"id": 999}),
        ]
        .into_iter()
        .fold(Turn::new(), read)
    });
    let first_only = policy(|view| {
        let of_shot = view.candidates().into_iter().filter(|it| it.tool.as_deref() == Some("shot"));
        of_shot.map(|it| it.clearing).collect()
    });
    let agent = scripted(script.then("Done.")).1.tool(tool("shot", move |_, _| shot.clone()));

    let (session, _) = go(agent.compaction(first_only)).await;

    let (messages, id) = (session.messages(), compactions(&session).await[0][0].id);
    let pages: Vec<_> = messages.iter().flat_map(Message::tool_results).skip(2).collect();
    let end = format!("\n[end of id {id}; what came next is at id {}]", id + 1);
    assert_eq!(pages[0].content, [Content::text(format!("A cat.{end}")), original[1].clone()]);
    assert_eq!(pages[1].content, [Content::text(end)]);
    assert_eq!(pages[2].text(), format!("offset 7 is past the end: id {id} has 6 bytes"));
    assert_eq!(pages[3].text(), "nothing is kept under id 999");
}
