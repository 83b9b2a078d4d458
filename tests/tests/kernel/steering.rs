//! Steering and follow-ups are delivered once or handed back.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use hames::RunHandle;

use crate::support::*;

#[tokio::test]
async fn steering_is_seen_at_the_next_turn_and_follow_ups_one_at_a_time_at_the_end() {
    let gate = Gate::new();
    let (model, agent) = scripted([calls(&["a"]).wait(&gate), "1".into(), "2".into(), "3".into()]);
    let session = Session::new();
    let run = agent.tool(filler("a", 1)).build().unwrap().run(&session, "Go");
    let (handle, ended) = (run.handle(), run.detach());

    gate.reached().await;
    handle.follow_up("Then").unwrap();
    handle.follow_up("Last").unwrap();
    handle.steer("Left").unwrap();
    handle.steer("Slowly").unwrap();
    gate.open();
    let result = ended.await.unwrap();

    let heard: Vec<_> = model.requests().iter().map(|it| said(&it.messages).join(" ")).collect();
    assert_eq!(heard, ["Go", "Go Left Slowly", "Go Left Slowly Then", "Go Left Slowly Then Last"]);
    assert_paired(&session.messages());
    assert_eq!((result.answer(), result.undelivered), (Ok("3".into()), vec![]));
    assert_eq!(session.identity().user_words, ["Go", "Left", "Slowly", "Then", "Last"]);
}

#[tokio::test]
async fn a_message_sent_at_any_instant_is_delivered_once_or_handed_back() {
    type Send = fn(&RunHandle) -> Result<(), Message>;
    let senders: [Send; 2] = [|handle| handle.steer("Psst"), |handle| handle.follow_up("Psst")];
    for send in senders {
        let mut fates = Vec::new();
        for instant in 0.. {
            let (handle, refused) = (Arc::new(OnceLock::new()), Log::<Message>::new());
            let tick = Arc::new({
                let (handle, refused, clock) =
                    (handle.clone(), refused.clone(), AtomicUsize::new(0));
                move || {
                    if clock.fetch_add(1, Relaxed) == instant {
                        send(handle.get().unwrap()).unwrap_or_else(|message| refused.push(message));
                    }
                }
            });
            let at_stop = tick.clone();
            let (model, agent) = scripted(rounds("a", 1).then("More.").lenient());
            let agent = agent.tool(filler("a", 1)).hook(on_event(move |_| tick())).hook(
                on_pre_stop(move |_| {
                    at_stop();
                    Ok(BeforeStop::Stop)
                }),
            );
            let run = agent.build().unwrap().run(&Session::new(), "Go");
            handle.set(run.handle()).unwrap();

            let result = run.await;

            let sent = model.last_request().unwrap().messages;
            assert_paired(&sent);
            let fate = [said(&sent).len() - 1, result.undelivered.len(), refused.take().len()];
            assert_eq!(fate.iter().sum::<usize>(), 1, "at instant {instant}");
            fates.push(fate);
            if fate[2] == 1 {
                break;
            }
        }
        fates.dedup();
        assert_eq!(fates, [[1, 0, 0], [0, 1, 0], [0, 0, 1]]);
    }
}

#[tokio::test]
async fn what_a_limit_leaves_unread_is_handed_back() {
    let agent = scripted(["1"]).1.max_turns(1).build().unwrap();
    let session = Session::new();
    let run = agent.run(&session, "Go");
    run.handle().follow_up("Then").unwrap();
    run.handle().follow_up("Last").unwrap();

    let result = run.await;

    assert_eq!(
        (result.stop, result.undelivered),
        (RunStop::MaxTurns, vec!["Then".into(), "Last".into()])
    );
    assert_eq!(session.identity().user_words, ["Go"]);
}

#[test]
fn a_run_dropped_before_it_starts_takes_no_messages() {
    let handle = scripted(Script::new()).1.build().unwrap().run(&Session::new(), "Go").handle();

    assert_eq!(handle.steer("Psst"), Err("Psst".into()));
}
