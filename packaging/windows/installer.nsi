; A per-user installer. build_windows.py defines VERSION, SIZE_KB, ICON, OUTPUT, APP (the folder to pack)
; and REMOVALS (a Delete or RMDir line for each thing in it).
Target amd64-unicode
SetCompressor /SOLID lzma
SetCompressorDictSize 32
RequestExecutionLevel user
ManifestDPIAware true

!include FileFunc.nsh
!include LogicLib.nsh
!include MUI2.nsh
!include WinMessages.nsh

!define WINDOW "RadeonChat-Desktop.exe"
!define UNINSTALLER "Uninstall RadeonChat.exe"
!define UNINSTALL_KEY "Software\Microsoft\Windows\CurrentVersion\Uninstall\RadeonChat"
!define FILE_TYPE "RadeonChat.gguf"

Name "RadeonChat"
BrandingText "RadeonChat ${VERSION}"
OutFile "${OUTPUT}"
InstallDir "$LOCALAPPDATA\Programs\RadeonChat"
InstallDirRegKey HKCU "${UNINSTALL_KEY}" InstallLocation

VIProductVersion "${VERSION}.0"
VIAddVersionKey ProductName "RadeonChat"
VIAddVersionKey ProductVersion "${VERSION}"
VIAddVersionKey FileVersion "${VERSION}"
VIAddVersionKey FileDescription "RadeonChat Setup"
VIAddVersionKey LegalCopyright "MIT licence"

!define MUI_ICON "${ICON}"
!define MUI_UNICON "${ICON}"
!define MUI_DIRECTORYPAGE_TEXT_TOP "RadeonChat will be installed for you alone, and needs no administrator. If an earlier version is there, your chats, settings and models stay as they are."
!define MUI_FINISHPAGE_RUN "$INSTDIR\${WINDOW}"
!define MUI_FINISHPAGE_TEXT "RadeonChat is in your Start menu."
!define MUI_UNCONFIRMPAGE_TEXT_TOP "This removes the program. Your chats, settings and models stay in $LOCALAPPDATA\radeonchat."
!insertmacro MUI_PAGE_DIRECTORY
!insertmacro MUI_PAGE_INSTFILES
!insertmacro MUI_PAGE_FINISH
!insertmacro MUI_UNPAGE_CONFIRM
!insertmacro MUI_UNPAGE_INSTFILES
!insertmacro MUI_LANGUAGE English

; A running program cannot be opened for writing.
!macro WaitUntilClosed PROGRAM
  ${DoWhile} ${FileExists} "${PROGRAM}"
    ClearErrors
    FileOpen $0 "${PROGRAM}" a
    ${IfNot} ${Errors}
      FileClose $0
      ${Break}
    ${EndIf}
    ${If} ${Cmd} `MessageBox MB_RETRYCANCEL|MB_ICONEXCLAMATION "RadeonChat is running. Close it, then choose Retry." /SD IDCANCEL IDCANCEL`
      SetErrorLevel 2
      Quit
    ${EndIf}
  ${Loop}
!macroend

; The console program, hidden: if it is damaged, it fails without a dialog to wait on.
!macro EditPath OPTION
  nsExec::Exec '"$INSTDIR\radeonchat.exe" ${OPTION}'
  Pop $0
!macroend

!macro AnnounceChanges
  SendMessage ${HWND_BROADCAST} ${WM_SETTINGCHANGE} 0 "STR:Environment" /TIMEOUT=1000
  ${RefreshShellIcons}
!macroend

Section
  ; The earlier version removes its own files, so that none of its libraries is left among the new ones.
  ReadRegStr $1 HKCU "${UNINSTALL_KEY}" InstallLocation
  ${If} ${FileExists} "$1\${UNINSTALLER}"
    !insertmacro WaitUntilClosed "$1\${WINDOW}"
    !insertmacro WaitUntilClosed "$1\radeonchat.exe"
    ExecWait '"$1\${UNINSTALLER}" /S /UPGRADE _?=$1'
    Delete "$1\${UNINSTALLER}"
    RMDir "$1"
  ${EndIf}

  SetOutPath "$INSTDIR"
  File /r "${APP}\*"
  WriteUninstaller "$INSTDIR\${UNINSTALLER}"
  CreateShortcut "$SMPROGRAMS\RadeonChat.lnk" "$INSTDIR\${WINDOW}"
  !insertmacro EditPath --add-to-path

  WriteRegStr HKCU "Software\Classes\${FILE_TYPE}" "" "GGUF language model"
  WriteRegStr HKCU "Software\Classes\${FILE_TYPE}\DefaultIcon" "" "$INSTDIR\${WINDOW},0"
  WriteRegStr HKCU "Software\Classes\${FILE_TYPE}\shell\open\command" "" '"$INSTDIR\${WINDOW}" "%1"'
  WriteRegStr HKCU "Software\Classes\.gguf\OpenWithProgids" "${FILE_TYPE}" ""

  WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayName "RadeonChat"
  WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayVersion "${VERSION}"
  WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayIcon "$INSTDIR\${WINDOW},0"
  WriteRegStr HKCU "${UNINSTALL_KEY}" Publisher "The RadeonChat contributors"
  WriteRegStr HKCU "${UNINSTALL_KEY}" InstallLocation "$INSTDIR"
  WriteRegStr HKCU "${UNINSTALL_KEY}" UninstallString '"$INSTDIR\${UNINSTALLER}"'
  WriteRegStr HKCU "${UNINSTALL_KEY}" QuietUninstallString '"$INSTDIR\${UNINSTALLER}" /S'
  WriteRegDWORD HKCU "${UNINSTALL_KEY}" EstimatedSize ${SIZE_KB}
  WriteRegDWORD HKCU "${UNINSTALL_KEY}" NoModify 1
  WriteRegDWORD HKCU "${UNINSTALL_KEY}" NoRepair 1
  !insertmacro AnnounceChanges
SectionEnd

Section Uninstall
  !insertmacro WaitUntilClosed "$INSTDIR\${WINDOW}"
  !insertmacro WaitUntilClosed "$INSTDIR\radeonchat.exe"
  !insertmacro EditPath --remove-from-path
  !include "${REMOVALS}"
  Delete "$INSTDIR\${UNINSTALLER}"
  RMDir "$INSTDIR"
  Delete "$SMPROGRAMS\RadeonChat.lnk"

  DeleteRegKey HKCU "Software\Classes\${FILE_TYPE}"
  DeleteRegValue HKCU "Software\Classes\.gguf\OpenWithProgids" "${FILE_TYPE}"
  DeleteRegKey /ifempty HKCU "Software\Classes\.gguf\OpenWithProgids"
  DeleteRegKey /ifempty HKCU "Software\Classes\.gguf"
  DeleteRegKey HKCU "${UNINSTALL_KEY}"
  ; The app itself writes this when it is set to start at login, and an upgrade keeps it.
  ClearErrors
  ${GetOptions} $CMDLINE /UPGRADE $0
  ${If} ${Errors}
    DeleteRegValue HKCU "Software\Microsoft\Windows\CurrentVersion\Run" RadeonChat
  ${EndIf}
  !insertmacro AnnounceChanges
SectionEnd
