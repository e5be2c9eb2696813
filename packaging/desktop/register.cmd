@echo off
rem Has .reel files open with the bundle beside this script, for this user.
reg add HKCU\Software\Classes\.reel /ve /d Trainreel.Experiment /f
reg add HKCU\Software\Classes\Trainreel.Experiment /ve /d "Trainreel experiment" /f
reg add HKCU\Software\Classes\Trainreel.Experiment\DefaultIcon /ve /d "%~dp0trainreel-window.exe,0" /f
reg add HKCU\Software\Classes\Trainreel.Experiment\shell\open\command /ve /d "\"%~dp0trainreel-window.exe\" \"%%1\"" /f
