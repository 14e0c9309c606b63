PRAGMA user_version = 1;
CREATE TABLE chats (id TEXT PRIMARY KEY, body TEXT NOT NULL);
INSERT INTO chats VALUES ('c58c10b8459f409393cbd795d14332d0', '{"id":"c58c10b8459f409393cbd795d14332d0","title":"北京","updated":1798205247.7064834,"leaf":"6baa777beb5a4e189019f4f57490fa46","draft":{},"options":{}}');
INSERT INTO chats VALUES ('0669e22e41e14ea9baf63c7c90b0e704', '{"id":"0669e22e41e14ea9baf63c7c90b0e704","title":"Ferry times","pinned":true,"updated":1798205247.8590531,"leaf":"1aa68625d5d04bd09ba5ab00d94894c2","draft":{"text":"And on Sundays?"},"options":{"system_prompt":"Be brief.","temperature":0.2}}');
CREATE TABLE messages (
    number INTEGER PRIMARY KEY, chat TEXT NOT NULL, id TEXT NOT NULL, body TEXT NOT NULL, UNIQUE (chat, id)
);
INSERT INTO messages VALUES (1, 'c58c10b8459f409393cbd795d14332d0', '5c43e320b77844e8aeb50f01ad54070f', '{"id":"5c43e320b77844e8aeb50f01ad54070f","role":"user","text":"北京","created":1798205247.7062612}');
INSERT INTO messages VALUES (2, 'c58c10b8459f409393cbd795d14332d0', '6baa777beb5a4e189019f4f57490fa46', '{"id":"6baa777beb5a4e189019f4f57490fa46","role":"assistant","text":"今天北京的天气很好","parent":"5c43e320b77844e8aeb50f01ad54070f","created":1798205247.706332,"model":"Tiny","backend":"vulkan","tokens":1,"prompt_tokens":20,"tokens_per_second":31.0,"finish_reason":"stop"}');
INSERT INTO messages VALUES (3, '0669e22e41e14ea9baf63c7c90b0e704', '3e3d4147415841c18df8599236822106', '{"id":"3e3d4147415841c18df8599236822106","role":"user","text":"When does it leave?","attachments":[{"name":"times.txt","text":"The ferry leaves at six."}],"created":1798205247.7637756}');
INSERT INTO messages VALUES (4, '0669e22e41e14ea9baf63c7c90b0e704', 'c0731af8283b424e887dd7d6da3cd4da', '{"id":"c0731af8283b424e887dd7d6da3cd4da","role":"assistant","text":"At six.","parent":"3e3d4147415841c18df8599236822106","created":1798205247.7638652,"model":"Tiny","backend":"vulkan","tokens":1,"prompt_tokens":20,"tokens_per_second":31.0,"finish_reason":"stop"}');
INSERT INTO messages VALUES (5, '0669e22e41e14ea9baf63c7c90b0e704', 'c80dea6001eb48778519b040ef896111', '{"id":"c80dea6001eb48778519b040ef896111","role":"user","text":"From where?","parent":"c0731af8283b424e887dd7d6da3cd4da","created":1798205247.824495}');
INSERT INTO messages VALUES (6, '0669e22e41e14ea9baf63c7c90b0e704', '437b1c62334d4abdb51b9d50a7a59cd9', '{"id":"437b1c62334d4abdb51b9d50a7a59cd9","role":"assistant","text":"From the pier.","parent":"c80dea6001eb48778519b040ef896111","created":1798205247.824527,"model":"Tiny","backend":"vulkan","tokens":1,"prompt_tokens":20,"tokens_per_second":31.0,"finish_reason":"stop"}');
INSERT INTO messages VALUES (7, '0669e22e41e14ea9baf63c7c90b0e704', '1aa68625d5d04bd09ba5ab00d94894c2', '{"id":"1aa68625d5d04bd09ba5ab00d94894c2","role":"assistant","text":"From the north","reasoning":"Check the pier.","parent":"c80dea6001eb48778519b040ef896111","created":1798205247.8588805,"model":"Tiny","backend":"vulkan","tokens":2,"prompt_tokens":20,"tokens_per_second":31.0,"finish_reason":"length","left_out":[[0,2]]}');
CREATE TABLE presets (name TEXT PRIMARY KEY, body TEXT NOT NULL);
INSERT INTO presets VALUES ('Travel', '{"system_prompt":"Be brief.","temperature":0.2}');
CREATE VIRTUAL TABLE search USING fts5(text, tokenize = 'trigram case_sensitive 1', detail = none);
INSERT INTO search (rowid, text) VALUES (1, '北京');
INSERT INTO search (rowid, text) VALUES (2, '今天北京的天气很好');
INSERT INTO search (rowid, text) VALUES (3, 'when does it leave?
times.txt');
INSERT INTO search (rowid, text) VALUES (4, 'at six.');
INSERT INTO search (rowid, text) VALUES (5, 'from where?');
INSERT INTO search (rowid, text) VALUES (6, 'from the pier.');
INSERT INTO search (rowid, text) VALUES (7, 'from the north');
