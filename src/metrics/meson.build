units += {'metrics': files('cpu_time_tracker.cc', 'profile.cc', 'trace_log.cc', 'usage.cc')}
