units += {'formats_json': files('json_framing.cc', 'read_jsonl.cc')}
