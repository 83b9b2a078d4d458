use hames::{
    prelude::*,
    protocol::{Content, Part},
};
use hames_eval::{Checks, FauxAdapter, RecordedRun, Script, Turn};
use hames_studio::Studio;
use resvg::tiny_skia::Pixmap;
use serde_json::{Value, json};

use crate::{band, studio, svg};

async fn play(studio: &Studio, turns: impl IntoIterator<Item = Turn>) -> RecordedRun {
    let model = FauxAdapter::new(Script::from_iter(turns).then("Done."));
    let model = model.capabilities(|model| model.context_window = 500_000);
    let run =
        RecordedRun::capture(&studio.agent(model).unwrap(), &Session::new(), "Draw").await.unwrap();
    run.assert(&Checks::invariants());
    run
}

async fn image(studio: &Studio, id: i64) -> Pixmap {
    Pixmap::decode_png(&studio.canvas.png(id).await.unwrap()).unwrap()
}

fn layer(colour: &str, quarters: u8) -> Value {
    json!({"image": 0, "svg": band(colour, quarters)["svg"]})
}

fn errors(run: &RecordedRun) -> Vec<String> {
    let results = run.requests.last().unwrap().messages.iter().flat_map(Message::tool_results);
    results.filter(|result| result.is_error).map(|result| result.text()).collect()
}

#[tokio::test]
async fn the_explanation_comes_first_then_variants_together_then_edits_in_order() {
    let (studio, _folder) = studio(9).await;
    let turn = Turn::new()
        .call("draw", band("black", 4))
        .call("draw", band("red", 4))
        .call("edit", layer("lime", 2))
        .call("edit", layer("blue", 1))
        .call("explain", json!({"plan": "Bands."}));
    let run = play(&studio, [turn]).await;

    let steps = run.events.iter().filter_map(|event| match event {
        RunEvent::ToolDispatched { call, .. } => Some(format!("+{}", call.name)),
        RunEvent::ToolResult { call, .. } => Some(format!("-{}", call.name)),
        _ => None,
    });
    let expected = "+explain -explain +draw +draw -draw -draw +edit -edit +edit -edit";
    assert_eq!(steps.collect::<Vec<_>>().join(" "), expected);

    let last = image(&studio, 4).await;
    let colours =
        [2, 6, 12].map(|x| last.pixel(x, 4).map(|it| [it.red(), it.green(), it.blue()]).unwrap());
    assert_eq!(colours, [[0, 0, 255], [0, 255, 0], [255, 0, 0]]);

    let mut results = run.requests[1].messages.iter().flat_map(Message::tool_results);
    let Content::Media(seen) = &results.nth(3).unwrap().content[1] else { panic!("no image") };
    assert_eq!(seen.bytes(), studio.canvas.png(4).await.ok());
}

#[tokio::test]
async fn a_forgotten_size_is_the_last_one_used() {
    let (studio, _folder) = studio(9).await;
    let forgetful = || Turn::new().call("draw", json!({"svg": svg("")}));
    play(&studio, [forgetful(), Turn::new().call("draw", band("red", 4)), forgetful()]).await;
    let (first, last) = (image(&studio, 1).await, image(&studio, 3).await);
    assert_eq!([first.width(), first.height(), last.width(), last.height()], [512, 256, 16, 8]);
}

#[tokio::test]
async fn a_drawing_is_the_same_with_a_prolog_or_without_its_namespace() {
    let (studio, _folder) = studio(9).await;
    let plain = svg("<rect width='1' height='2'/>");
    let prolog =
        "\n<?xml version='1.0'?>\r\n<!DOCTYPE svg PUBLIC '-//W3C//DTD SVG 1.1//EN' 'svg11.dtd'>";
    let forms = [
        plain.replace(" xmlns='http://www.w3.org/2000/svg'", ""),
        format!("{prolog}{plain}"),
        plain,
    ];
    play(&studio, forms.map(|svg| Turn::new().call("draw", json!({"svg": svg, "size": 16})))).await;
    let plain = image(&studio, 3).await;
    assert!(image(&studio, 1).await == plain && image(&studio, 2).await == plain);
}

#[tokio::test]
async fn an_edit_after_a_failed_one_does_not_paint_over_something_else() {
    let (studio, _folder) = studio(9).await;
    let turn =
        Turn::new().call("draw", band("red", 4)).call("edit", json!({"image": 7, "svg": svg("")}));
    let errors = errors(&play(&studio, [turn.call("edit", layer("blue", 1))]).await);
    assert!(errors[0].contains("no image 7") && errors[1].contains("made no image"), "{errors:?}");
    assert_eq!(studio.canvas.ids().await.unwrap(), [1]);
}

#[tokio::test]
async fn only_an_accepted_image_survives_compaction() {
    let (studio, _folder) = studio(20).await;
    let kept = Turn::new().call("draw", band("red", 4)).call("accept", json!({"image": 0}));
    let others = (0..12).map(|_| Turn::new().call("draw", band("blue", 4)));
    let script = [kept].into_iter().chain(others).collect::<Script>().then("Done.");
    let model = FauxAdapter::new(script).capabilities(|model| model.max_images = 7);
    studio.agent(model.clone()).unwrap().run(&Session::new(), "Draw").await.answer().unwrap();

    let messages = model.last_request().unwrap().messages;
    let drawn = messages.iter().flat_map(Message::tool_results).next().unwrap();
    assert!(drawn.text().starts_with("[cleared") && drawn.content.len() == 1);
    let kept = messages.iter().flat_map(Message::parts).filter_map(|part| match part {
        Part::Media(media) => media.bytes(),
        _ => None,
    });
    assert!(kept.eq(studio.canvas.png(1).await));
}

#[tokio::test]
async fn a_drawing_that_names_a_local_file_or_cannot_be_rendered_is_refused_and_costs_nothing() {
    let (studio, folder) = studio(1).await;
    let private = folder.path().join("private.svg");
    std::fs::write(&private, svg("<rect width='4' height='2'/>")).unwrap();
    let private = private.display();
    let entity = format!("<!DOCTYPE svg [<!ENTITY file SYSTEM '{private}'>]>{}", svg("&file;"));
    let cases = [
        (
            svg(&format!("<image href='{private}' width='4' height='2'/>")),
            "`<image>` is not supported",
        ),
        (svg(&format!("<filter id='f'><feImage href='{private}'/></filter>")), "`<feImage>`"),
        (entity, "entities are not supported"),
        (svg("<text>Hello</text>"), "`<text>` is not supported"),
        ("a red square".into(), "not well formed"),
        (svg(&"<g>".repeat(1990)), "not well formed"),
        (svg(&("<g>".repeat(500) + &"</g>".repeat(500))), "limit"),
        (svg(&"<g>".repeat(20_000)), "2000 tags"),
        (svg(&" ".repeat(200_000)), "200000 bytes"),
    ];
    let turns =
        cases.iter().map(|(svg, _)| Turn::new().call("draw", json!({"svg": svg, "size": 16})));
    let huge = Turn::new().call("draw", json!({"svg": svg(""), "size": 100_000}));
    let errors = errors(&play(&studio, turns.chain([huge])).await);

    assert_eq!(errors.len(), cases.len() + 1);
    for (error, expected) in errors.iter().zip(cases.iter().map(|case| case.1).chain(["1024"])) {
        assert!(error.contains(expected), "{expected}: {error}");
    }
    let statement = studio.wallet.statement().await.unwrap();
    assert_eq!((statement.available, statement.reserved, statement.spent), (1, 0, 0));
}
