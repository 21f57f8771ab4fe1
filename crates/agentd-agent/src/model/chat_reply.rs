//! A reply of Chat Completions, in all the ways in which compatible servers send it.

use agentd_core::agent::{Call, Reply};
use serde_json::{Map, Value};

use super::draft::{Draft, Stop};
use super::json::{items, text};

/// Servers that translate for another API pass on its reasons as they are.
const CUT_OFF: [&str; 4] =
    ["length", "max_tokens", "model_length", "model_context_window_exceeded"];
const REFUSED: [&str; 8] = [
    "content_filter",
    "refusal",
    "safety",
    "sensitive",
    "recitation",
    "prohibited_content",
    "blocklist",
    "guardrail",
];

pub fn take(Draft { reply, stop }: &mut Draft, choice: &Value) {
    // A whole message is news only if no pieces of it came before.
    let has_begun = !reply.text.is_empty() || !reply.calls.is_empty();
    let delta = match &choice["delta"] {
        Value::Null if !has_begun => &choice["message"],
        delta => delta,
    };

    reply.text.extend([text(&delta["content"]), text(&delta["refusal"])]);
    // Mistral's reasoning models send a list of parts.
    for part in items(&delta["content"]) {
        reply.text += text(&part["text"]);
        reply.reasoning.extend(items(&part["thinking"]).map(|inner| text(&inner["text"])));
    }

    // Some send the same under two of these names.
    let reasonings =
        ["reasoning_content", "reasoning", "reasoning_text"].map(|key| text(&delta[key]));
    reply.reasoning.extend(reasonings.into_iter().find(|piece| !piece.is_empty()));

    for piece in items(&delta["tool_calls"]) {
        take_call(reply, piece);
    }
    for piece in items(&delta["reasoning_details"]) {
        take_detail(reply, piece);
    }

    let reason = text(&choice["finish_reason"]).to_lowercase();
    if !text(&delta["refusal"]).is_empty() {
        *stop = Some(Stop::Refused);
    } else if !reason.is_empty() && stop.is_none() {
        *stop = Some(stop_for(reason, reply));
    }
}

fn stop_for(reason: String, reply: &Reply) -> Stop {
    if CUT_OFF.contains(&reason.as_str()) {
        Stop::CutOff
    } else if REFUSED.iter().any(|sign| reason.starts_with(sign)) {
        Stop::Refused
    } else if reason.contains("malformed") {
        Stop::Garbled(reason)
    } else if reason == "tool_calls" && reply.calls.is_empty() {
        Stop::Garbled("the server passed on no call".into())
    } else {
        Stop::Done
    }
}

/// Mends what models often get wrong in a call whose meaning is plain.
pub fn finish(reply: &mut Reply) {
    for call in &mut reply.calls {
        // Such as `functions.bash<|channel|>commentary`. A history with no name in it is refused.
        let name = call.name.trim().trim_start_matches("functions.");
        let name = name.split("<|").next().unwrap_or_default();
        call.name = if name.is_empty() { "unnamed".into() } else { name.into() };

        match serde_json::from_str(&call.arguments) {
            Ok(Value::String(encoded_twice)) => call.arguments = encoded_twice,
            Ok(Value::Null) => call.arguments.clear(),
            _ => {}
        }
    }
}

/// A signature comes last, and is for the text of all its block's pieces. Encrypted blocks come whole.
fn take_detail(reply: &mut Reply, piece: &Value) {
    let goes_on = |block: &&mut Value| {
        ["type", "index"].iter().all(|key| block[key] == piece[key])
            && block["type"] != "reasoning.encrypted"
            && text(&block["signature"]).is_empty()
    };
    let Some(Value::Object(block)) = reply.reasoning_details.last_mut().filter(goes_on) else {
        reply.reasoning_details.push(piece.clone());
        return;
    };

    for (key, part) in piece.as_object().into_iter().flatten().filter(|(_, part)| !part.is_null()) {
        match block.get_mut(key) {
            Some(Value::String(whole)) if key == "text" || key == "summary" => *whole += text(part),
            _ => {
                block.insert(key.clone(), part.clone());
            }
        }
    }
}

/// `native` holds each call's first piece.
fn take_call(reply: &mut Reply, piece: &Value) {
    let at = call_of(reply, piece).unwrap_or_else(|| begin_call(reply, piece));
    let call = &mut reply.calls[at];

    let name = text(&piece["function"]["name"]);
    if call.name != name {
        call.name += name;
    }
    match &piece["function"]["arguments"] {
        whole @ Value::Object(_) => call.arguments = whole.to_string(),
        // Some send `{}` first, or all of the arguments once more at the end.
        again if starts_anew(call, again) => call.arguments = text(again).into(),
        part => call.arguments += text(part),
    }
}

/// Returns the call's index. One without an id of its own gets a random one.
fn begin_call(reply: &mut Reply, piece: &Value) -> usize {
    let mut id = text(&piece["id"]).to_owned();
    if id.is_empty() || reply.calls.iter().any(|call| call.id == id) {
        id = std::iter::repeat_with(fastrand::alphanumeric).take(9).collect();
    }

    reply.calls.push(Call { id, ..Call::default() });
    reply.native.push(piece.clone());
    reply.calls.len() - 1
}

/// The call that `piece` goes on with. Some servers give every call the index 0, or none; some give
/// no ids, and some a new one to every piece.
fn call_of(reply: &Reply, piece: &Value) -> Option<usize> {
    let at = reply.native.iter().rposition(|first| first["index"] == piece["index"])?;
    let id = text(&piece["id"]);
    let function = &piece["function"];
    let has_name = !text(&function["name"]).is_empty();

    let goes_on = match id {
        "" if has_name => {
            piece["index"].is_number() && !starts_anew(&reply.calls[at], &function["arguments"])
        }
        id => !has_name || reply.native[at]["id"] == id,
    };
    goes_on.then_some(at)
}

/// Whether `arguments` begin an object, though those of `call` are complete.
fn starts_anew(call: &Call, arguments: &Value) -> bool {
    (arguments.is_object() || text(arguments).starts_with('{'))
        && serde_json::from_str::<Map<_, _>>(&call.arguments).is_ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn reasoning_details_are_joined_into_their_signed_blocks() {
        let said = |text: &str| json!({ "type": "reasoning.text", "index": 0, "text": text });
        let sealed =
            |data: &str| json!({ "type": "reasoning.encrypted", "index": 0, "data": data });
        let mut signed = json!({ "type": "reasoning.text", "index": 0, "signature": "s" });
        let mut draft = Draft::default();
        for piece in [said("a"), said("b"), signed.clone(), said("c"), sealed("x"), sealed("y")] {
            take(&mut draft, &json!({ "delta": { "reasoning_details": [piece] } }));
        }
        signed["text"] = "ab".into();
        assert_eq!(draft.reply.reasoning_details, [signed, said("c"), sealed("x"), sealed("y")]);
    }

    /// Each call's name and arguments, from pieces that all have the index 0.
    fn calls_from(pieces: &[[&str; 3]]) -> Vec<String> {
        let mut reply = Reply::default();
        for [id, name, arguments] in pieces {
            let function = json!({ "name": name, "arguments": arguments });
            take_call(&mut reply, &json!({ "index": 0, "id": id, "function": function }));
        }
        finish(&mut reply);
        reply.calls.iter().map(|call| call.name.clone() + &call.arguments).collect()
    }

    #[test]
    fn a_call_whose_meaning_is_plain_is_mended() {
        let whole = r#"{"a":1}"#;
        let mended = [r#"f{"a":1}"#];
        assert_eq!(calls_from(&[["a", "f", "{}"], ["", "", whole]]), mended, "{{}} first");
        assert_eq!(calls_from(&[["a", "f", whole], ["a", "f", whole]]), mended, "sent twice");
        assert_eq!(calls_from(&[["a", "f", r#"{"a""#], ["b", "", ":1}"]]), mended, "a new id");
        assert_eq!(calls_from(&[["a", "f", r#""{\"a\":1}""#]]), mended, "encoded twice");
        assert_eq!(calls_from(&[["a", "functions.f<|channel|>json", whole]]), mended);
        assert_eq!(calls_from(&[["", "f", "{}"], ["", "g", "{}"]]), ["f{}", "g{}"]);
        assert_eq!(calls_from(&[["a", "", "null"]]), ["unnamed"]);
    }

    #[test]
    fn another_apis_reason_keeps_its_meaning() {
        let stop = |reason: &str| {
            let mut draft = Draft::default();
            take(&mut draft, &json!({ "delta": {}, "finish_reason": reason }));
            draft.stop.unwrap()
        };
        assert_eq!(stop("eos"), Stop::Done);
        assert_eq!(stop("MAX_TOKENS"), Stop::CutOff);
        assert_eq!(stop("content_filter: PROHIBITED_CONTENT"), Stop::Refused);
        assert!(matches!(stop("function_call_filter: MALFORMED_FUNCTION_CALL"), Stop::Garbled(_)));
        assert!(matches!(stop("tool_calls"), Stop::Garbled(_)));
    }

    #[test]
    fn calls_are_put_together_however_a_server_cuts_them_up() {
        let piece = |index: Option<u32>, id: &str, name: &str, arguments: &str| {
            let function = json!({ "name": name, "arguments": arguments });
            json!({ "index": index, "id": id, "function": function })
        };
        for pieces in [
            vec![
                piece(Some(0), "a", "f", "{"),
                piece(Some(1), "b", "g", "["),
                piece(Some(0), "", "", "}"),
                piece(Some(1), "", "", "]"),
            ],
            vec![
                piece(Some(0), "a", "f", "{"),
                piece(Some(0), "a", "f", "}"),
                piece(Some(0), "b", "g", "[]"),
            ],
            vec![piece(None, "", "f", "{"), piece(None, "", "", "}"), piece(None, "", "g", "[]")],
            vec![piece(Some(0), "same", "f", "{}"), piece(Some(1), "same", "g", "[]")],
        ] {
            let mut reply = Reply::default();
            for piece in &pieces {
                take_call(&mut reply, piece);
            }
            let calls: Vec<_> =
                reply.calls.iter().map(|call| call.name.clone() + &call.arguments).collect();
            assert_eq!(calls, ["f{}", "g[]"], "{pieces:?}");
            assert_ne!(reply.calls[0].id, reply.calls[1].id);
        }
    }
}
