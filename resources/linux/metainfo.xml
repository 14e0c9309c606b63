<?xml version="1.0" encoding="UTF-8"?>
<component type="desktop-application">
  <id>org.radeonchat.RadeonChat</id>
  <name>RadeonChat</name>
  <summary>Chat with language models on your own graphics card</summary>
  <metadata_license>CC0-1.0</metadata_license>
  <project_license>MIT</project_license>
  <developer_name>The RadeonChat contributors</developer_name>
  <description>
    <p>
      RadeonChat runs GGUF language models on AMD Radeon graphics cards, through Vulkan or ROCm. It fits
      each model to the card's memory, and always shows whether the model runs on the card or the processor.
    </p>
    <p>Conversations stay on your computer.</p>
  </description>
  <launchable type="desktop-id">radeonchat.desktop</launchable>
  <provides>
    <binary>radeonchat</binary>
    <mediatype>application/x-gguf</mediatype>
  </provides>
  <content_rating type="oars-1.1"/>
</component>
