PRAGMA user_version = 2;
CREATE TABLE chats (id TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE messages (
    number INTEGER PRIMARY KEY, chat TEXT NOT NULL, id TEXT NOT NULL, body TEXT NOT NULL,
    UNIQUE (chat, id)
);
CREATE TABLE presets (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE VIRTUAL TABLE search USING fts5(text, tokenize = 'trigram case_sensitive 1', detail = none);
CREATE TABLE blobs (sha256 TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE blob_uses (chat TEXT NOT NULL, sha256 TEXT NOT NULL, PRIMARY KEY (chat, sha256));
CREATE TABLE model_options (model TEXT PRIMARY KEY, body TEXT NOT NULL);
INSERT INTO chats (id, body) VALUES ('c1', '{"id":"c1","title":"Ferry times","folder":"Travel","updated":1798205247.0,"leaf":"m4","queued":{"text":"And on Sundays?","attachments":[{"name":"fares.csv","text":"Café;2","encoding":"cp1252"},{"name":"maps","text":"","folder":"/trips/maps"}]},"options":{"system_prompt":"Be brief.","top_k":20,"top_p":0.9,"min_p":0.1,"repeat_penalty":1.1,"presence_penalty":0.5,"frequency_penalty":0.25,"seed":7,"stop":["END"],"json_schema":"{}","max_tokens":500,"thinking":true,"reasoning_level":"high","tools":["time/now"]}}');
INSERT INTO messages (number, chat, id, body) VALUES (1, 'c1', 'm1', '{"id":"m1","role":"user","text":"How long until it leaves from here?","attachments":[{"name":"pier.png","text":"","blob":"9fa0f2ae2b655c877690c6ed5649dad9f248147f7e21d0f8011636c20d627162","media_type":"image/png"},{"name":"times.pdf","text":"Timetable\n\nThe ferry leaves at six.","notes":["One picture was left out."],"page_starts":[0,11],"page_range":[2,2]}],"created":1798205247.0}');
INSERT INTO messages (number, chat, id, body) VALUES (2, 'c1', 'm2', '{"id":"m2","role":"assistant","parent":"m1","created":1798205247.0,"model":"Tiny","backend":"vulkan","tokens":9,"prompt_tokens":120,"finish_reason":"tool_calls","context":4096,"tool_calls":[{"id":"call_1","name":"now","arguments":"{\"zone\": \"UTC\"}"}]}');
INSERT INTO messages (number, chat, id, body) VALUES (3, 'c1', 'm3', '{"id":"m3","role":"tool","text":"17:40","parent":"m2","created":1798205247.0,"tool_call_id":"call_1","tool_server":"time","tool_outcome":"done"}');
INSERT INTO messages (number, chat, id, body) VALUES (4, 'c1', 'm4', '{"id":"m4","role":"assistant","text":"Twenty minutes.","parent":"m3","created":1798205247.0,"model":"Tiny","backend":"vulkan","tokens":4,"prompt_tokens":140,"tokens_per_second":31.0,"prompt_tokens_per_second":900.0,"seconds_to_first_token":0.25,"speedup":1.5,"finish_reason":"stop","context":4096,"sources":[{"name":"times.pdf","page":2,"text":"The ferry leaves at six."}]}');
INSERT INTO search (rowid, text) VALUES (1, 'how long until it leaves from here?
pier.png
times.pdf');
INSERT INTO search (rowid, text) VALUES (2, '
now {"zone": "utc"}');
INSERT INTO search (rowid, text) VALUES (3, '17:40');
INSERT INTO search (rowid, text) VALUES (4, 'twenty minutes.');
INSERT INTO blobs (sha256, data) VALUES ('9fa0f2ae2b655c877690c6ed5649dad9f248147f7e21d0f8011636c20d627162', X'89504E470D0A1A0A0000000D49484452000000080000000808020000004B6D29DC0000001249444154789C63FCCF801D30E1101FA41200CD41010FE841E26F0000000049454E44AE426082');
INSERT INTO blob_uses (chat, sha256) VALUES ('c1', '9fa0f2ae2b655c877690c6ed5649dad9f248147f7e21d0f8011636c20d627162');
INSERT INTO model_options (model, body) VALUES ('/models/tiny.gguf', '{"system_prompt":"Be brief."}');
