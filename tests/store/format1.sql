-- A store of format 1: a run that wrote and waits for approval, a kept value and a token. Never edit it.
BEGIN TRANSACTION;
CREATE TABLE documents (
        id INTEGER PRIMARY KEY, space TEXT NOT NULL, key TEXT NOT NULL, expires_at REAL NOT NULL, UNIQUE (space, key)
    );
INSERT INTO "documents" VALUES(1,'kept','da8eeb1dd57d276b789a63e9ab2aabd7',9.0e+99);
INSERT INTO "documents" VALUES(3,'log','r_3a8e9bce62d9',9.0e+99);
INSERT INTO "documents" VALUES(4,'record','r_3a8e9bce62d9',9.0e+99);
INSERT INTO "documents" VALUES(6,'approval','r_3a8e9bce62d9',9.0e+99);
INSERT INTO "documents" VALUES(7,'token','t',9.0e+99);
CREATE TABLE fields (
        document INTEGER NOT NULL REFERENCES documents ON DELETE CASCADE,
        name TEXT NOT NULL, value TEXT NOT NULL, UNIQUE (document, name)
    );
INSERT INTO "fields" VALUES(1,'value','[1]');
INSERT INTO "fields" VALUES(3,'summary','{"run":"r_3a8e9bce62d9","caller":"local","process":"3037de4860d0d4fb","began_at":1798194743.0185385,"read_only":false,"code_bytes":162,"state":"waiting","duration_ms":40.86,"code":"approval_required","resumed":null,"calls":3,"writes":{"applied":1},"tool_bytes":205,"agent_bytes":637}');
INSERT INTO "fields" VALUES(3,'calls:0','[{"name":"results.keep()","began_ms":6.06,"args_bytes":5,"sent_ms":null,"ended_ms":6.69,"result_bytes":20,"code":null,"write":null,"replayed":false},{"name":"s.write","began_ms":8.11,"args_bytes":90,"sent_ms":11.47,"ended_ms":12.28,"result_bytes":185,"code":null,"write":"applied","replayed":false},{"name":"s.typed","began_ms":13.29,"args_bytes":30,"sent_ms":null,"ended_ms":40.61,"result_bytes":0,"code":"approval_required","write":null,"replayed":false}]');
INSERT INTO "fields" VALUES(4,'version','3');
INSERT INTO "fields" VALUES(4,'head','{"caller": "local", "process": "3037de4860d0d4fb", "seed": "44070237027c478b42622d26fb98ba94", "now_ms": 1798194743018, "remaining_ms": 55000}');
INSERT INTO "fields" VALUES(4,'outcome:0','v"h_7efd633be18fa181"');
INSERT INTO "fields" VALUES(4,'args:1','{"id":"8b27ba4e-f2fa-4f8e-8aa7-b810963e375f","at":1798194743025,"luck":0.9229998382417689}');
INSERT INTO "fields" VALUES(4,'entry:0','{"name":"results.keep()","digest":"76e210243a686a9fa918825f7edfc173","asked":0,"write":false,"status":"answered","arrival":[1,0,1798194743025,54994],"admitted":false,"inherited":false}');
INSERT INTO "fields" VALUES(4,'entry:1','{"name":"s.write","digest":"d20608585dcde22a239acbf70655421c","asked":1,"write":true,"status":"applied","arrival":[2,0,1798194743030,54989],"admitted":true,"inherited":false}');
INSERT INTO "fields" VALUES(4,'outcome:1','r{"content":[{"type":"text","text":"{\"id\": \"8b27ba4e-f2fa-4f8e-8aa7-b810963e375f\", \"at\": 1798194743025, \"luck\": 0.9229998382417689}"}]}');
INSERT INTO "fields" VALUES(4,'entry:2','{"name":"s.typed","digest":"b9c5b1840367a044595a85b3d3e49d82","asked":2,"write":false,"status":"waiting","arrival":null,"admitted":false,"inherited":false}');
INSERT INTO "fields" VALUES(6,'request','{"caller":"local","asked_at":1798194743.059335,"calls":[{"tool":"s.typed","digest":"b9c5b1840367a044595a85b3d3e49d82","args":"{\"title\":\"h_7efd633be18fa181\"}"}]}');
INSERT INTO "fields" VALUES(6,'open','1');
INSERT INTO "fields" VALUES(4,'ended','1');
INSERT INTO "fields" VALUES(4,'consent','{"grants": [], "denials": [], "open_tools": [], "asked_tools": []}');
INSERT INTO "fields" VALUES(7,'value','aesgcm:Pl6GXevZeAGcZDWdhSJC8uyX7epFpFHU7a0psGZdJYIR4Q==');
CREATE INDEX documents_by_age ON documents (space, id);
COMMIT;
PRAGMA user_version = 1;
